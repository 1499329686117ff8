/* A lookup without the lock, while rows are unlinked, reused and replaced, or their bucket splits.
 * A name that is always there must be found, and one that is never sealed must not. See
 * shm/store/directory/directory.hpp.
 */

#define SHAPE 0 /* The bucket of the name that is kept. */
#define BUCKET(index) (1 + index)
#define STATE(row) (3 * row)
#define NAME(row) (3 * row + 1)
#define NEXT(row) (3 * row + 2)
#define WORDS 12
#define THREADS 2
#define DEPTH 4
#include "memory.pml"

#define NIL 0
#define VERSION 4 /* A bucket's word is a version above its first row. */

mtype = { kept, other, never_sealed, visible, ended };

/* Journal::apply() */
inline publish(w, new) { store(w, NEEDED(RELEASE, RELAXED), new) }

/* take_row(), write_name() and link_name(), for a draft at the end of another chain. */
inline reuse(row) {
  fence(NEEDED(RELEASE, RELAXED));
  store(NAME(row), RELAXED, never_sealed);
  store(NEXT(row), RELAXED, NIL)
}

/* The chain is row 1, and then row 2 with the name that is kept. */
proctype writer() {
  if
  :: /* Removes row 1. */
    publish(STATE(1), ended);
    publish(BUCKET(0), VERSION + 2);
    reuse(1)
  :: /* Replaces row 2 by row 3: store_whole() and commit_in_place_of(). */
    store(NAME(3), RELAXED, kept);
    store(NEXT(3), RELAXED, 2);
    publish(STATE(3), visible);
    publish(NEXT(1), 3);
    publish(BUCKET(0), VERSION + 1);
    publish(STATE(2), ended);
    publish(NEXT(3), NIL);
    publish(BUCKET(0), 2 * VERSION + 1);
    reuse(2)
  :: /* split_bucket() */
    store(BUCKET(1), RELAXED, 2);
    publish(SHAPE, 1);
    publish(NEXT(1), NIL)
  fi
}

/* find_visible(), and then unchanged() */
proctype reader() {
  byte wanted, index, head, row, state, got;
  if :: wanted = kept :: wanted = never_sealed fi;
again:
  load(SHAPE, NEEDED(ACQUIRE, RELAXED), index);
  load(BUCKET(index), SEQ_CST, head);
  row = head % VERSION;
  do
  :: row == NIL ->
    load(SHAPE, ACQUIRE, got);
    if :: got != index -> goto again :: else fi;
    assert(wanted == never_sealed);
    break
  :: else ->
    load(STATE(row), SEQ_CST, state);
    if :: state == visible -> load(NAME(row), RELAXED, got) :: else -> got = 0 fi;
    if
    :: got == wanted ->
      fence(NEEDED(ACQUIRE, RELAXED));
      load(STATE(row), SEQ_CST, got);
      if :: got != state -> goto again :: else fi;
      assert(wanted == kept);
      break
    :: else
    fi;
    load(NEXT(row), ACQUIRE, got);
    row = got;
    fence(NEEDED(ACQUIRE, RELAXED));
    load(BUCKET(index), SEQ_CST, got);
    if :: got != head -> goto again :: else fi
  od
}

init {
  atomic {
    choose_what_to_weaken();
    INITIAL(BUCKET(0)) = 1;
    INITIAL(STATE(1)) = visible;
    INITIAL(NAME(1)) = other;
    INITIAL(NEXT(1)) = 2;
    INITIAL(STATE(2)) = visible;
    INITIAL(NAME(2)) = kept;
    run writer();
    run reader()
  }
}
