/* Two stashes put a name each in one bucket, while the lock's holder changes that bucket too, or
 * recalls them to look at the metadata. A stash may die with the latch. No change may race with
 * another or rest on a stale walk, and a spare has one taker. See shm/store/directory/latch.hpp.
 */

#define BUCKET 0
#define LOCK 1
#define HOLDS 2
#define CHAIN 3 /* The links and rows of the bucket. It counts their changes. */
#define RECALLED 4
#define SPARE 5
#define WORDS 6
#define THREADS 3
#define DEPTH 8
#include "memory.pml"

/* A bucket's word is a version above its latch. */
#define UNLATCHED 0
#define BY_STASH 1
#define BY_HOLD 2
#define LATCH(word) (word % 4)
#define LATCHED(word, holder) ((word / 4 + 1) * 4 + holder)

mtype = { spare, in_hand, taken_back };
byte takers;
bool quiet, died;

/* It leaves what it found in `got`. */
inline compare_and_swap(place, expected) {
  atomic {
    if :: LATEST(place) != expected -> next = LATEST(place) :: else fi;
    update(place, SEQ_CST, true, got, next)
  }
}

inline take_spare(flag) {
  next = flag;
  compare_and_swap(SPARE, spare);
  if :: got == spare -> takers++; assert(takers == 1) :: else fi
}

inline try_latch(holder) {
  next = LATCHED(word, holder);
  compare_and_swap(BUCKET, word)
}

inline change_chain() {
  atomic { happens_after_all_of(CHAIN); got = LATEST(CHAIN); store(CHAIN, RELAXED, got + 1) }
}

/* Turn::look(), latch() and commit_and_unlatch() */
proctype stash() {
  byte word, walked, got, next;
  if :: ME == 0 -> take_spare(in_hand) :: else fi;
  load(BUCKET, NEEDED(SEQ_CST, RELAXED), word);
  if
  :: LATCH(word) == BY_STASH -> goto end
  :: LATCH(word) == BY_HOLD ->
    load(HOLDS, NEEDED(SEQ_CST, RELAXED), got);
    if
    :: got == 0 -> load(LOCK, NEEDED(SEQ_CST, RELAXED), got); if :: got -> goto end :: else fi
    :: else
    fi
  :: else
  fi;
  load(CHAIN, RELAXED, walked);
  try_latch(BY_STASH);
  if :: got != word -> goto end :: else fi;
  assert(walked == LATEST(CHAIN));
  load(RECALLED, NEEDED(SEQ_CST, ACQUIRE), got);
  if :: !got -> assert(!quiet); change_chain() :: else fi;
  if
  :: store(BUCKET, NEEDED(RELEASE, RELAXED), LATCHED(next, UNLATCHED))
  :: ME == 0 -> atomic { fence(SEQ_CST); died = true } /* The kernel drains its stores. */
  fi;
end:
  skip
}

proctype locker() {
  byte word, got, next;
  update(LOCK, ACQ_REL, true, got, 1);
  if
  :: /* await_latch() and close_deserted_stash() */
    if
    :: died ->
      fence(SEQ_CST);
      load(BUCKET, SEQ_CST, word);
      store(BUCKET, SEQ_CST, LATCHED(word, UNLATCHED))
    :: else
    fi;
    load(BUCKET, ACQUIRE, word);
    if
    :: LATCH(word) != BY_STASH -> try_latch(BY_HOLD); if :: got == word -> change_chain() :: else fi
    :: else
    fi
  :: /* quiet_stashes() */
    store(RECALLED, NEEDED(SEQ_CST, RELEASE), 1);
    take_spare(taken_back);
    load(BUCKET, NEEDED(SEQ_CST, ACQUIRE), word);
    if
    :: LATCH(word) != BY_STASH -> atomic { happens_after_all_of(CHAIN); quiet = true }
    :: else
    fi
  fi;
  store(HOLDS, NEEDED(RELEASE, RELAXED), 1);
  update(LOCK, NEEDED(SEQ_CST, ACQUIRE), true, got, 0)
}

init {
  atomic { choose_what_to_weaken(); INITIAL(SPARE) = spare; run stash(); run stash(); run locker() }
}
