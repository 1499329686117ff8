/* One thread waits for what another publishes under the lock, and must not sleep through it. See
 * shm/segment/sync/signal.hpp.
 */

#define CONDITION 0
#define SIGNAL 1
#define WORDS 2
#define THREADS 2
#define DEPTH 5
#include "memory.pml"

#define ARMED 1

/* Session::await() */
proctype waiter() {
  byte token, ready;
  do
  :: update(SIGNAL, SEQ_CST, true, token, token | ARMED);
    fence(NEEDED(SEQ_CST, ACQ_REL));
    load(CONDITION, RELAXED, ready);
    if :: ready -> break :: else -> LATEST(SIGNAL) != (token | ARMED) fi
  od
}

/* A commit, and then Lock::release() */
proctype notifier() {
  byte word;
  store(CONDITION, RELEASE, 1);
  fence(NEEDED(SEQ_CST, ACQ_REL));
  load(SIGNAL, SEQ_CST, word);
  if :: word & ARMED -> update(SIGNAL, SEQ_CST, true, word, (word | ARMED) + 1) :: else fi
}

init { atomic { choose_what_to_weaken(); run waiter(); run notifier() } }
