/* Two transactions, whose stores are made in any order that their orderings allow. The lock's
 * holder may be killed between any two, and so may whoever recovers. Each transaction must end up
 * whole or undone, and readers must never see a word go back. See alloc/journal.hpp.
 *
 * It assumes that whoever learns of a death from the kernel sees all the stores that were made.
 */

#include "orders.pml"

#define PROGRESS 0
#define FIELD(n) (1 + n)
#define SHOWN 3 /* A word that readers follow. */
#define UNDO(n) (4 + n) /* The old value of FIELD(n). */
#define REDO 6
#define COMMITTED 8 /* Plus the count of redo records that are done. */

#define MOST_DELAYED 22
#define MOST_KILLS 2

byte memory[7];

/* Stores that the program has passed, in its order. */
typedef Delayed { bool pending; byte word; byte value; byte order }
Delayed delayed[MOST_DELAYED];
byte count, left, at, earlier;
bool killed;
byte kills;

inline store(w, ordering, new) {
  delayed[count].pending = true;
  delayed[count].word = w;
  delayed[count].value = new;
  delayed[count].order = ordering;
  count++;
  left++
}

/* Any store but one that must follow another that is still delayed. */
inline make_one_store() {
  select(at : 0 .. MOST_DELAYED - 1);
  earlier = 0;
  do
  :: earlier < at && !(delayed[earlier].pending && (delayed[at].order == RELEASE ||
                                                    delayed[earlier].word == delayed[at].word)) ->
    earlier++
  :: else -> break
  od;
  if
  :: delayed[at].pending && earlier == at ->
    assert(delayed[at].word != SHOWN || delayed[at].value >= memory[SHOWN]);
    memory[delayed[at].word] = delayed[at].value;
    delayed[at].pending = false;
    left--
  :: else
  fi;
  at = 0;
  earlier = 0
}

inline make_all_stores_or_die() {
  do
  :: left > 0 -> atomic { make_one_store() }
  :: left > 0 && kills < MOST_KILLS -> kills++; killed = true; break
  :: left == 0 -> break
  od;
  count = 0;
  left = 0;
  for (at : 0 .. MOST_DELAYED - 1) { delayed[at].pending = false }
}

inline apply(w, new) { store(w, NEEDED(RELEASE, RELAXED), new) }

inline finish_redo(new) {
  apply(SHOWN, new);
  store(PROGRESS, NEEDED(RELEASE, RELAXED), COMMITTED + 1)
}

inline close() { store(PROGRESS, NEEDED(RELEASE, RELAXED), 0) }

inline change(n) {
  store(UNDO(n), RELAXED, before);
  store(PROGRESS, NEEDED(RELEASE, RELAXED), n + 1);
  store(FIELD(n), NEEDED(RELEASE, RELAXED), number)
}

inline recover() {
  byte undone = memory[PROGRESS];
  if
  :: undone == COMMITTED -> finish_redo(memory[REDO])
  :: undone > COMMITTED
  :: else ->
    do
    :: undone > 0 ->
      undone--;
      apply(FIELD(undone), memory[UNDO(undone)]);
      store(PROGRESS, NEEDED(RELEASE, RELAXED), undone)
    :: else -> break
    od
  fi;
  close()
}

init {
  byte number, before;
  byte shown_with[3]; /* What SHOWN must be, by the last transaction that is whole. */
  choose_what_to_weaken();
  for (number : 1 .. 2) {
    change(0);
    change(1);
    if
    :: shown_with[number] = shown_with[before]
    :: shown_with[number] = number;
      store(REDO, RELAXED, number);
      store(PROGRESS, NEEDED(RELEASE, RELAXED), COMMITTED);
      finish_redo(number)
    fi;
    close();
    before = number;
    if
    :: number == 2 || NEEDED(true, false) -> /* The signal fence in close(). */
      make_all_stores_or_die();
      do
      :: killed -> killed = false; recover(); make_all_stores_or_die()
      :: else -> break
      od;
      before = memory[FIELD(0)];
      assert(memory[FIELD(1)] == before && memory[SHOWN] == shown_with[before])
    :: else
    fi
  }
}
