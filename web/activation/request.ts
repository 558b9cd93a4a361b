import type {
  CallingActivation,
  CallingRequests,
  Cause,
  Deferring,
  Turn,
} from '../calls/calling-activation.js';
import type { Detour } from '../calls/detour.js';
import type { RequestContext } from '../calls/types.js';
import type { Access, MethodInfo, TypeInfo } from '../protocol/manifest.js';
import type { Ticket } from '../protocol/ticket.js';
import type { OutputGate } from '../state/output-gate.js';
import type { GrainStore, Store } from '../storage/store.js';
import type { Changes } from './changes.js';
import type { Instance } from './grain.js';
import type { ActivationHost, Behaviour, WorkItemGroup } from './host.js';

/** What has to be known of code that waits: a request, or a hook. */
export type Awaiting = Pick<
  Request,
  'method' | 'access' | 'context' | 'isHeldBack' | 'noteRunning' | 'clears'
>;

/** A grain's part in one transaction. See transactions/member.ts. */
export interface TransactionMember extends Cause, Detour, Deferring {
  /** False for a request that is not the transaction's. */
  takeOutcome(request: Request, hasFailed: boolean, value: unknown): boolean;
  /** True for a turn that is not the transaction's. It is queued again after the outcome. */
  holdsBack(turn: Turn): boolean;
  draftOver(store: Store): GrainStore;
}

/** An activation's `RequestRunner`, as its other parts see it. */
export interface Requests extends CallingRequests {
  /** The counts of the code that belongs to no known request. */
  readonly background: Readonly<Cause>;
  /** Whether calls have left the mailbox that cannot start yet. */
  readonly keepsCalls: boolean;
  /** Whether a request runs that is not the only one, or only reads. */
  readonly isShared: boolean;
  readonly queue: { readonly firstClears: number };
  readonly member: TransactionMember | undefined;
  endTurn(): void;
  /** Queues a request that is no call. */
  submit(request: Request): void;
  /** Runs code of this request that the runtime knows to be its own, up to the first `await`. */
  asRequest<T>(request: Awaiting, run: (...args: unknown[]) => T, args?: unknown[]): T;
  /** For code that has not ended in its first turn. `fail` ends it early. `end` is false if it had ended. */
  suspend(request: Awaiting, fail?: (error: unknown) => void): { end(): boolean };
  /** `context` for the grain's own code, which gets an error where it is not known. */
  readContext(): RequestContext;
}

/** An activation, as its requests and its other parts see it. */
export interface ActivationView {
  readonly host: ActivationHost;
  readonly group: WorkItemGroup;
  readonly type: TypeInfo;
  readonly key: string;
  /** `Type/key`. */
  readonly label: string;
  readonly behaviour: Behaviour;
  readonly instance: Instance | undefined;
  readonly requests: Requests;
  /** What its references and observers are bound to. */
  readonly sender: CallingActivation;
  readonly isDisposed: boolean;
  /** Only for a grain that is persistent or has the scope 'origin'. */
  readonly gate: Pick<OutputGate, 'pass' | 'save' | 'saveUnlessFailed'> | undefined;
  /** Undefined until a live value has run. */
  readonly changes: Changes | undefined;
  /** Ends the activation at once, with no `onDeactivate`. What is running fails, and what waits goes to the next. */
  discard(error: unknown): void;
  /** For a reminder's tick. Calls `run`, unless the reminder was cleared or set for another time while the tick waited. */
  runTick(method: string, dueAt: number, run: () => unknown): Promise<void>;
  /** An error has left one of the grain's methods. */
  noteEscaped(error: unknown): void;
}

/** Whatever runs a grain's code under the rules of admission: a call or task, a timer's tick, a stream's pull, or a call of a bound handler. */
export interface Request extends Cause {
  readonly kind: 'call' | 'tick' | 'pull' | 'event';
  readonly method: MethodInfo;
  access: Access;
  /** In the one order in which all kinds wait. It wraps at 32 bits. */
  place: number;
  /** Whether it puts off idle collection. */
  readonly isUse: boolean;
  readonly isReadOnly: boolean;
  /** It is a run of a live value, or a call that such a run has made. */
  readonly isLive?: boolean;
  /** It counts as running, but its method has not been called yet. */
  isHeldBack?: boolean;
  /** A transaction has gone ahead while it was suspended. */
  isOvertaken?: boolean;
  /** It begins a transaction, or joins one. A timer's tick has an empty one. */
  readonly ticket?: Partial<Ticket> | undefined;
  /** The count of clears that its call was made under. It flows onward too. */
  readonly clears?: number | undefined;
  /** It flows onward to the calls that the request makes. */
  context: RequestContext | undefined;
  /** The request lasts until what this returns has settled. */
  perform(activation: ActivationView): unknown;
  /** It has not ended in its first turn. */
  noteSuspended?(): void;
  /** Tells its caller, whose `callTimeoutMs` counts from then, that it started this long ago. */
  noteRunning?(ageMs: number): void;
  /** Takes the outcome, once. */
  settle(activation: ActivationView, hasFailed: boolean, value: unknown): void;
}
