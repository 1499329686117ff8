/* C++'s atomics, as weak as its orderings allow.
 *
 * A word keeps all its stores. A thread has a view: for each word, the oldest store that it may
 * still read. A load takes any store from there on, so stores show late, and in other orders to
 * other threads. Only the orderings pass views on.
 *
 * It leaves out loads that read a store yet to be made, and puts sequentially consistent operations
 * in the order in which they run.
 *
 * A model defines WORDS, THREADS and DEPTH, the most stores to one word, and runs threads from init.
 */

#include "orders.pml"

#define ME (_pid - 1)

typedef View { byte at[WORDS] }
typedef Store { byte value; View view }
typedef Word { byte last; Store stores[DEPTH] }

Word words[WORDS];
View seen[THREADS];
View acquirable[THREADS];  /* What an acquire fence would add. */
View released[THREADS];    /* At the last release fence. */
View total;                /* What a sequentially consistent operation must see. */
byte pick;
hidden byte each;

#define INITIAL(w) words[w].stores[0].value
#define LATEST(w) words[w].stores[words[w].last].value
#define LATEST_VIEW(w) words[w].stores[words[w].last].view

inline join(into, from) {
  for (each : 0 .. WORDS - 1) {
    into.at[each] = (from.at[each] > into.at[each] -> from.at[each] : into.at[each])
  }
}

inline take_picked(w, order, result) {
  result = words[w].stores[pick].value;
  seen[ME].at[w] = pick;
  join(acquirable[ME], words[w].stores[pick].view);
  if :: order & ACQUIRE -> join(seen[ME], words[w].stores[pick].view) :: else fi;
  if :: order == SEQ_CST -> total.at[w] = pick :: else fi
}

inline append(w, order, new) {
  words[w].last++;
  LATEST(w) = new;
  seen[ME].at[w] = words[w].last;
  if
  :: order & RELEASE -> join(LATEST_VIEW(w), seen[ME])
  :: else -> join(LATEST_VIEW(w), released[ME])
  fi;
  if :: order == SEQ_CST -> total.at[w] = words[w].last :: else fi
}

inline load(w, order, result) {
  atomic {
    pick = (order == SEQ_CST && total.at[w] > seen[ME].at[w] -> total.at[w] : seen[ME].at[w]);
    do :: pick < words[w].last -> pick++ :: break od;
    skip;
    d_step { take_picked(w, order, result); pick = 0 }
  }
}

inline store(w, order, new) { skip; d_step { append(w, order, new); skip } }

/* Waits until `ready`. `new` may use `old`. It continues a release sequence. */
inline update(w, order, ready, old, new) {
  skip;
  d_step {
    ready;
    pick = words[w].last;
    take_picked(w, order, old);
    append(w, order, new);
    join(LATEST_VIEW(w), words[w].stores[pick].view);
    pick = 0
  }
}

inline fence(order) {
  skip;
  d_step {
    if :: order & ACQUIRE -> join(seen[ME], acquirable[ME]) :: else fi;
    if :: order == SEQ_CST -> join(seen[ME], total); join(total, seen[ME]) :: else fi;
    if :: order & RELEASE -> join(released[ME], seen[ME]) :: else fi;
    skip
  }
}

/* For plain data: anything else is a data race. */
#define happens_after_all_of(w) assert(seen[ME].at[w] == words[w].last)
