export interface Encoded {
  /** Private scratch, reused: valid only until the next `encode`. May be longer than `length`. */
  bytes: Uint8Array;
  length: number;
  /** Leaves that cannot be bytes, already cloned. Post them with `postMessage(foreign, transfers)`. */
  foreign?: unknown[];
  /** Roughly the memory that they take. */
  foreignBytes: number;
  /** The clones that can be moved again. */
  transfers?: Transferable[];
}

export interface Exporter {
  /**
   * Asked about every function, and every object but arrays, plain objects (null prototypes too) and the
   * built-ins that the codec writes itself. Returns a token, which is any encodable value, or undefined
   * for "not mine". Asked once per object per `encode`.
   */
  exportValue(value: object): unknown;
  /** Told the value's size before foreign leaves are cloned, so that it can throw while nothing is detached. */
  checkSize?(bytes: number): void;
  /** The copy will take the value's place, so an instance of a class that is not registered is refused. */
  readonly isState?: boolean;
  /** The value may have to go to another tab. */
  readonly isPortable?: boolean;
}

export interface Importer {
  importValue(token: unknown): unknown;
  /** Told of each error as it is made, before it has its fields. */
  noteError?(error: Error): void;
  /** If it is there, an instance stays a plain object: its fields, or its `data`. */
  noteInstance?(value: object, name: string): void;
}

export type ErrorClasses = Record<string, new (...args: never[]) => Error>;

/**
 * By the name that it has on the wire and in storage. A bare class keeps its prototype and own enumerable
 * fields. Give the three functions for private fields, or for a class that is not yours.
 */
export type Classes = Record<
  string,
  | (abstract new (
      ...args: never[]
    ) => object)
  // biome-ignore lint/suspicious/noExplicitAny: each class has its own
  | { is(value: object): boolean; encode(value: any): unknown; decode(data: any): object }
>;

export interface Wire {
  /** Why this object, which cannot be bytes, cannot be carried. Undefined if it can. */
  problemWith(leaf: object): string | undefined;
  /** Throws NOT_COPYABLE for a value that is too long. */
  checkLength(bytes: number, root: string): void;
}

/** What one thread's encoding and decoding go by. */
export interface CodecOptions {
  errors?: ErrorClasses;
  classes?: Classes;
  /** Longer strings and buffers are foreign leaves. Default MAX_INLINE. */
  longestInline?: number;
  /** Default MAX_DEPTH. */
  mostDepth?: number;
  /** For a thread whose values must all fit through something narrower than `postMessage`. */
  wire?: Wire;
}

/** Two views over one whole buffer, from offset 0. It may be shared. */
export interface Source {
  bytes: Uint8Array;
  view: DataView;
}
