package spillway;

/** A call that the store refused. The message gives the cause and the remedy. */
public final class SpillwayException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The codes of the C interface, in its order. Later releases may add some. */
  public enum Code {
    NOT_FOUND,
    INVALID_ARGUMENT,
    NO_MEMORY,
    NO_SPACE,
    ALREADY_EXISTS,
    TIMED_OUT,
    NO_STORE,
    IO,
    CORRUPT,
    WRONG_TYPE,
    PERMISSION_DENIED,
    INCOMPATIBLE,
    OWNER_DIED,
    INTERRUPTED
  }

  private final Code code;

  SpillwayException(Code code, String message) {
    super(message);
    this.code = code;
  }

  /** Returns the kind of failure. */
  public Code code() {
    return code;
  }
}
