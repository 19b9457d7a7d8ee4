/** Rate limiters and request rules, decided by a native engine that this jar carries. */
module io.floodweir {
  exports io.floodweir;
}
