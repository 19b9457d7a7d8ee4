//! The native half of `io.floodweir`.
