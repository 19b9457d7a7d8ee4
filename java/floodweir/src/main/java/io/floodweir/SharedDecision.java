package io.floodweir;

/** A {@link SharedLimiter}'s decision, which also says who made it. */
public final class SharedDecision extends Decision {
  /** Who made a decision. */
  public enum Source {
    /** Redis, for this call or for a lease that covers it. */
    REDIS,
    /** This node, repeating a denial that Redis gave in the last second. */
    KNOWN,
    /** This node, by {@link OnFailure#LOCAL}. */
    LOCAL,
    /** This node, by {@link OnFailure#OPEN}. */
    FAILED_OPEN,
    /** This node, by {@link OnFailure#CLOSED}. The fitting HTTP status is 503. */
    FAILED_CLOSED
  }

  private static final Source[] SOURCES = Source.values();
  private static final int RECEIPT_WORDS = 8;

  private final Source source;
  private final boolean degradedRefusal;
  private final boolean paused;
  private final boolean holdsPermits;
  private final Reply receipt;

  SharedDecision(Handle issuer, Reply r) {
    super(issuer, r.number(), r.number(), r.number(), r.number(), r.number());
    source = SOURCES[r.integer()];
    degradedRefusal = r.flag();
    paused = r.flag();
    holdsPermits = r.flag() && isAllowed();
    receipt = r;
  }

  /** Who made the decision. */
  public Source source() {
    return source;
  }

  /** Whether it was made without Redis. */
  public boolean isDegraded() {
    return source != Source.REDIS && source != Source.KNOWN;
  }

  /**
   * Whether the call was refused only because Redis did not answer and this node's share is used
   * up. It then asks for a wait of at most 5 s.
   */
  public boolean isDegradedRefusal() {
    return degradedRefusal;
  }

  /** Whether the call was refused because its key is {@link SharedLimiter#pause paused}. */
  public boolean isPaused() {
    return paused;
  }

  boolean holdsPermits() {
    return holdsPermits;
  }

  @Override
  void release(long limiter, long receipt) {
    Native.sharedRelease(limiter, receipt);
  }

  /** Called once at most, so it can read the rest of the reply. */
  @Override
  Frame putReceipt(Frame frame) {
    for (int i = 0; i < RECEIPT_WORDS; i++) {
      frame.put(receipt.number());
    }
    return frame;
  }
}
