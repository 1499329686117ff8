/* One thread puts a block and removes it, while two get it and let it go. No view may see other
 * bytes than the block's, and somebody must free it. See shm/store/directory/pins.hpp.
 */

#define STATE 0
#define LOCK 1
#define METADATA 2 /* All that is read only under the lock. */
#define BYTES 3
#define PIN(reader) (4 + reader)
#define READ_BY(reader) (6 + reader) /* Stands for a reader's use of BYTES. */
#define WORDS 8
#define THREADS 3
#define DEPTH 7
#include "memory.pml"

/* Each value of the state has a generation of its own, so none returns. */
mtype = { visible, withdrawn, retired, watched, gone };
bool doomed, freed;

inline lock() {
  update(LOCK, NEEDED(ACQ_REL, RELEASE), LATEST(LOCK) == 0, scrap, 1);
  happens_after_all_of(METADATA)
}

inline unlock() {
  store(METADATA, RELAXED, 0);
  store(LOCK, NEEDED(RELEASE, RELAXED), 0)
}

/* Journal::apply() */
inline publish(state) { store(STATE, NEEDED(RELEASE, RELAXED), state) }

inline is_pinned() {
  load(PIN(0), NEEDED(SEQ_CST, ACQUIRE), pinned);
  if :: !pinned -> load(PIN(1), SEQ_CST, pinned) :: else fi
}

inline free_and_reuse() {
  publish(gone);
  atomic {
    happens_after_all_of(BYTES);
    happens_after_all_of(READ_BY(0));
    happens_after_all_of(READ_BY(1));
    store(BYTES, RELAXED, 2);
    doomed = false;
    freed = true
  }
}

inline settle() {
  if
  :: doomed ->
    fence(NEEDED(SEQ_CST, ACQ_REL));
    is_pinned();
    if :: !pinned -> free_and_reuse() :: else fi
  :: else
  fi
}

/* try_pin(), and then Session::unpin() */
proctype reader() {
  byte state, pinned, scrap;
  load(STATE, SEQ_CST, state);
  if
  :: state == visible ->
    update(PIN(ME), NEEDED(SEQ_CST, ACQ_REL), true, scrap, 1);
    load(STATE, NEEDED(SEQ_CST, ACQUIRE), state);
    if
    :: state == visible ->
      atomic {
        happens_after_all_of(BYTES);
        assert(LATEST(BYTES) == 1);
        store(READ_BY(ME), RELAXED, 0)
      }
    :: else
    fi;
    update(PIN(ME), NEEDED(SEQ_CST, ACQ_REL), true, scrap, 0);
    load(STATE, NEEDED(SEQ_CST, ACQUIRE), state);
    if
    :: state == watched ->
      is_pinned();
      if :: !pinned -> lock(); settle(); unlock() :: else fi
    :: else
    fi
  :: else
  fi
}

/* store_small(), and then remove_block(). Eviction and moves withdraw a block in the same way. */
proctype writer() {
  byte pinned, scrap;
  lock();
  store(BYTES, RELAXED, 1);
  publish(visible);
  store(STATE, NEEDED(SEQ_CST, RELEASE), withdrawn);
  is_pinned();
  if
  :: pinned -> doomed = true; publish(watched); settle()
  :: else -> free_and_reuse()
  fi;
  unlock()
}

/* Turn::put() and Turn::remove(), which turn no reader away, and free_spare(). */
proctype stash() {
  byte pinned, scrap;
  store(BYTES, RELAXED, 1);
  publish(visible);
  publish(retired);
  fence(NEEDED(SEQ_CST, ACQ_REL));
  is_pinned();
  if
  :: pinned -> lock(); doomed = true; publish(watched); settle(); unlock()
  :: else -> free_and_reuse()
  fi
}

init {
  atomic {
    choose_what_to_weaken();
    run reader();
    run reader();
    if :: run writer() :: run stash() fi
  }
  _nr_pr == 1;
  assert(freed)
}
