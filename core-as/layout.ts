// The region, as byte offsets. Plain constants only: web/region reads this file as TypeScript.
// Zeroed memory is a valid empty region, and address 0 means "none".
//
//   header · schedulers · threads · processors · buckets · chunk bitmaps · chunk table · chunks
//
// Words that different threads write sit on different 64-byte lines.

// Header.
export const AWAKE_THREADS = 0; // whoever parks or wakes a thread
export const OWED_THREADS = 4; // anyone; how many have T_IS_OWED set
export const USED_CHUNKS = 64; // any allocator
export const ENTRY_CHUNKS = 68;
export const PARTIAL_CHUNKS = 72; // one count per size class
export const EMPTIED_ENTRY_CHUNKS = 100; // any allocator adds, the page clears
export const PROCESSOR_COUNT = 128; // the page; one more than the highest index ever used
export const TRACING = 132; // the page
export const ENTRY_EPOCH = 136; // the page; see reclaim.ts

// A scheduler: its queue of stateless grains and tasks.
export const SCHEDULERS = 256;
export const MAX_SCHEDULERS = 16;
export const SCHEDULER_BYTES = 64;
export const S_INBOX = 0; // anyone pushes
export const S_VERSION = 4; // anyone; changes when the queue may hold something new
export const S_LOCK = 8;
export const S_HEAD = 12; // under S_LOCK
export const S_TAIL = 16; // under S_LOCK
export const S_MUTED = 20; // set by whoever reports backlog, cleared by the page
export const S_MIGRATIONS = 24; // any worker

// A thread: the page (0) or a worker. A worker id is its incarnation << 8 | its thread index.
export const THREADS = SCHEDULERS + MAX_SCHEDULERS * SCHEDULER_BYTES;
export const MAX_THREADS = 256;
export const REGION_BYTES_PER_THREAD = 16384;
export const THREAD_BYTES = 768;
export const T_SIGNAL = 0; // see parking.ts
export const T_INBOX = 4; // anyone pushes replies and notices
export const T_INTERRUPT = 8; // anyone sets, the thread clears
export const T_NOTICE_BYTES = 12; // posters add, the thread subtracts
export const T_NAPS_FROM = 16; // the thread; see parking.ts
export const T_IS_OWED = 20; // set by its waker, cleared by whoever resumes it
export const T_GUARD = 64; // see guard.ts
export const T_BEAT = 68; // this line from here on: the thread, and the page once it is fenced
export const T_RUNNING = 72; // the entry whose turn runs now
export const T_METHOD = 76;
export const T_STARTED = 80; // list of the calls that it serves
export const T_HEAD = 84; // replies in order
export const T_UNTURNED = 88; // replies taken from the inbox and not yet in order
export const T_REQUESTS = 92; // requests and hooks in flight
export const T_IDLE = 96;
export const T_STEP_AT = 100; // when its latest step began, in milliseconds of the page's clock
export const T_IDLE_COUNT = 104; // how often it has run out of work
export const T_NEAR_OPEN = 108; // calls that have been counted as arrived, and have no block and no reply
export const T_NEAR_QUEUED = 112; // those of them that have not started
export const T_ID = 128; // the page; GONE once fenced
export const T_PROCESSOR = 132; // the page sets it, the worker clears it
export const T_RING = 136; // the thread, once
export const T_RING_WRITTEN = 140; // the thread
export const T_RING_DROPPED = 144; // the thread adds, the page clears
export const T_RING_READ = 148; // the page
export const T_CACHES = 192; // per size class: a mask of free blocks (8 bytes), then their chunk
export const T_COUNTERS = 320; // the thread only adds; see counters.ts
export const GONE = -1;

export const AWAKE = 0;
export const PARKED = 1;
export const ENDED = 2;
export const IN_CORE = 1;
export const FENCED = 2;

export const ARRIVED = 0;
export const DEQUEUED = 1;
export const COMPLETED = 2;

// A processor: the run queue of one root.
export const PROCESSOR_BYTES = 256;
export const P_INBOX = 0; // anyone pushes
export const P_MOVABLE = 4; // anyone; movable groups in the run queue
export const P_HEAD = 64; // its worker
export const P_THREAD = 128; // the page sets it, the worker clears it
export const P_ACTIVE = 132; // set by whoever brings work, cleared by its worker
export const P_SCHEDULER = 136; // the page
export const P_OWNERSHIP = 140; // the page
export const P_STALLED = 144; // the page; its worker is lost and not yet replaced
export const P_STUCK_BEAT = 148; // the page; a beat of its worker, plus 1, that the watchdog has seen twice
export const P_RESIDENTS = 192; // anyone; entries that it owns
export const P_FIXED = 196; // anyone; those of them that cannot move

export const CLOSED = 0;
export const OWNED = 1;
export const BORROWED = 2;

// A directory entry: one grain's mailbox and work item group. Its owner is its processor's worker, or
// for a SHARED entry the worker that took it from the scheduler's queue.
export const E_NEXT = 0; // link in a run queue
export const E_INBOX = 4; // anyone pushes; the two low bits are the group's state
export const E_PINS = 8; // anyone; queued messages, and with E_GENERATION one 64-bit word
export const E_GENERATION = 12; // changes when the entry is retired
export const E_FRESH = 16; // the owner; calls in order, not yet classified
export const E_WAITING = 20; // the owner; calls that must wait
export const E_WAITING_TAIL = 24;
export const E_WAITING_COUNT = 28;
export const E_DEFERRED = 32; // the owner; how many calls have ever had to wait
export const E_CHAIN = 36; // under its bucket's lock
export const E_TYPE = 40; // fixed; a PRIVATE entry has its processor's index + 1 in the high half
export const E_KEY = 44; // fixed
export const E_PROCESSOR = 48; // the owner
export const E_LOCAL = 52; // the owner; its index for the activation, or 0
export const E_MIGRATION_STATE = 56; // the owner; a message with the state of a grain that moved
export const E_SINCE = 60; // the owner; when it was first seen runnable

export const WAITING = 0;
export const RUNNABLE = 1;
export const RUNNING = 2;
export const STATE_BITS = 3;

// What does not fit in an entry's cache line. A SHARED entry's refusals follow the text.
export const K_HASH = 0;
export const K_LENGTH = 4; // 2 bytes; in UTF-16 units
export const K_PLACEMENT = 6; // 1 byte
export const K_SCHEDULER = 7; // 1 byte
export const K_CANCELLED = 8; // the owner; cancellations since the last sweep
export const K_TEXT = 12;
export const REFUSAL_BYTES = 32;

export const PLAIN = 0;
export const MOVABLE = 1;
/** The one mailbox of a stateless grain, or of a scheduler's tasks. */
export const SHARED = 2;
/** The work item group of one activation of a SHARED entry. */
export const PRIVATE = 3;

// A message. A call's block goes back to its caller as the reply, and the caller frees it.
export const M_NEXT = 0;
export const M_PREVIOUS = 4; // in T_STARTED
export const M_PLACE = 4; // the owner; on the waiting list, E_DEFERRED as it was
export const M_STATE = 8; // caller and server; the flags below, and the server's id above them
export const M_ID = 12; // the caller's name for the call
export const M_CALLER = 16; // the worker id that a reply or notice goes to
export const M_ENTRY = 20;
export const M_METHOD = 24; // 2 bytes
export const M_KIND = 26; // 1 byte
export const M_FLAGS = 27; // 1 byte; the core does not read them
export const M_LENGTH = 28;
export const M_OVERFLOW = 32; // a message that holds a reply too large for this block
export const M_ABORTS = 36; // the caller; messages with the reasons of aborted signals
export const M_CONSUMED = 40; // the caller; stream items taken so far
export const M_ACCOUNT = 44; // 1 byte; see counters.ts
export const M_ACCESS = 45; // 1 byte; the owner's verdict on a call that must wait
export const M_SENDER = 46; // 2 bytes; tells the caller's grain from others
export const M_PAYLOAD = 48;

export const STARTED = 1;
export const CANCELLED = 2;
export const RETURNED = 4;
export const SERVER_SHIFT = 3;

export const CALL = 0;
/** Makes a mailbox's owner look at it. */
export const WAKE = 1;
export const RESULT = 2;
export const THROWN = 3;
/** The call was cancelled before it started. */
export const DROPPED = 4;
/** The call's worker was lost after it started. */
export const LOST = 5;
/** No worker could be started for the call. */
export const UNSERVED = 6;
/** This kind and above: one-way messages between threads, freed by their receiver. */
export const NOTICE = 8;

// Answers that are not an address.
/** The group is running now, on the worker that asked, and has been in no queue. */
export const CLAIMED = 1;
export const NO_ROOM = -1;
export const MAILBOX_FULL = -2;
export const STALE = -3;
/** Not empty, but nothing to hand out yet: ask again. */
export const AGAIN = -4;
export const NO_ENTRY = -5;
