//! The summary of a replay, for a terminal and as a page.

pub mod html;
mod plot;
mod tables;
pub mod text;
