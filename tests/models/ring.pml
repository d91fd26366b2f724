/* The multi-producer ring of include/ferry/detail/sdma/ring.hpp, with its names, in words.
 *
 * Each load and store of a shared counter is a step of its own. A producer's stores to the ring,
 * `wptr` and the doorbell land at once or as late as its next drain_stores(). The engine reads as
 * far as the doorbell or, as after a reload of the queue, as far as `wptr`.
 *
 * It shows that the engine reads each word once, after it was written and before it is reused; that
 * no packet crosses the ring's end; that the doorbell never steps back; and that every request is
 * served, unless a producer gives up. Each #ifdef plants a fault.
 */
#ifndef PRODUCERS
#define PRODUCERS 2
#endif
#ifndef REQUESTS
#define REQUESTS 2 /* of each producer */
#endif
#define SIZE 4
#ifdef LARGER_REQUESTS
#define MAX_WORDS (SIZE / 2 + 1)
#else
#define MAX_WORDS (SIZE / 2)
#endif
#ifdef FILLS_THE_RING
#define fits(position) (last <= position + SIZE)
#else
#define fits(position) (last < position + SIZE)
#endif

byte ring[SIZE]; /* 1 + the position that a word was written for */
byte rptr, wptr, doorbell, reserved, committed, rptr_seen;
byte finished;
bool gave_up;

inline land_words() {
  for (at : begin .. last - 1) {
#ifdef UNWRITTEN_PADDING
    if :: at < packets :: else -> ring[at % SIZE] = at + 1 fi
#else
    ring[at % SIZE] = at + 1
#endif
  }
  at = 0
}

inline land_doorbell() {
  assert(doorbell < last);
  assert(last <= wptr);
  doorbell = last
}

inline drain_stores() {
  d_step {
    if :: held_words -> land_words() :: else fi;
    if :: held_wptr -> wptr = last :: else fi;
    if :: held_doorbell -> land_doorbell() :: else fi;
    held_words = false; held_wptr = false; held_doorbell = false
  }
}

active [PRODUCERS] proctype producer() {
  byte request, words, begin, packets, last, seen, at;
  bool held_words, held_wptr, held_doorbell;

  for (request : 1 .. REQUESTS) {
    atomic { select (words : 1 .. MAX_WORDS) }

try_reserve:
    atomic {
      begin = reserved;
#ifdef NO_PADDING
      packets = begin;
#else
      packets = (words > SIZE - begin % SIZE -> begin + SIZE - begin % SIZE : begin);
#endif
      last = packets + words
    }
    if
    :: fits(rptr_seen)
#ifdef NO_WAIT_FOR_ROOM
    :: else
#else
    :: else ->
       seen = rptr;
       if
       :: fits(seen) -> d_step { rptr_seen = seen; seen = 0 }
       :: else -> /* It polls again, which tells it something new only after a change. */
          if
          :: atomic { rptr != seen || reserved != begin -> seen = 0; goto try_reserve }
          :: gave_up -> goto leave
          fi
       fi
#endif
    fi;
#ifdef NO_COMPARE_AND_SWAP
    reserved = last;
#else
    atomic { if :: reserved == begin -> reserved = last :: else -> goto try_reserve fi }
#endif

    /* pad(), and the caller's Writer, which does not wrap */
    assert(packets % SIZE + words <= SIZE);
    if :: d_step { land_words(); skip } :: held_words = true fi;

    /* publish() */
#ifndef UNDRAINED_PACKETS
    drain_stores();
#endif
#ifndef OUT_OF_TURN
    if
    :: committed == begin
    :: atomic { committed != begin -> gave_up = true; goto leave }
    fi;
#endif
    if :: wptr = last :: held_wptr = true fi;
#ifndef UNDRAINED_WPTR
    drain_stores();
#endif
    if :: d_step { land_doorbell() } :: held_doorbell = true fi;
#ifndef UNDRAINED_DOORBELL
    drain_stores();
#endif
    committed = last;
    drain_stores() /* every store lands in the end */
  }
leave:
  finished++
}

active proctype engine() {
  do
  :: d_step {
       rptr < doorbell || rptr < wptr ->
       assert(wptr - rptr < SIZE);
       assert(ring[rptr % SIZE] == rptr + 1);
       rptr++
     }
  :: timeout -> break /* nothing else can move */
  od;
  assert(finished == PRODUCERS);
  assert(gave_up || rptr == reserved)
}
