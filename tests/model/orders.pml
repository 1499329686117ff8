#define RELAXED 0
#define ACQUIRE 1
#define RELEASE 2
#define ACQ_REL 3
#define SEQ_CST 7

/* An ordering that the code relies on. `run` weakens each in turn, and the model must then fail. */
#define NEEDED(order, weaker) (weakened_line == __LINE__ -> weaker : order)

short weakened_line;

inline choose_what_to_weaken() { c_code { now.weakened_line = atoi(getenv("WEAKENED_LINE")); } }
