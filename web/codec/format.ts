// A value is a tag byte and what the tag's comment lists. Counts are unsigned LEB128. The bytes go
// between tabs and over sockets: a change of the format is a new VERSION in web/hosts/tabs/messages.ts and in
// web/remote/socket.ts. A server also stores its large records so, and those must stay readable.
//
// Objects are numbered in the order they begin, and property keys in the order they first appear.
// "Fields" are key and value pairs up to END_OF_FIELDS. A key is NEW_KEY and a string, or FIRST_KEY plus
// its number.

/** How many objects may lie one inside another. It stops getters that make new objects for ever. */
export const MAX_DEPTH = 1000;

/** By default, longer strings and buffers are foreign leaves. */
export const MAX_INLINE = 1 << 20;

/** A tag below this is a string of that many UTF-16 code units, each written as a count. */
export const SHORT_STRING = 64;
/** The length in bytes as a uint32, a count of padding, the padding, and the bytes. */
export const UTF8 = 64;
/** A count of short strings, and the strings. UTF-8 cannot carry lone surrogates. */
export const CHUNKED_STRING = 65;
export const UNDEFINED = 66;
export const NULL = 67;
export const FALSE = 68;
export const TRUE = 69;
export const INT32 = 70;
export const FLOAT64 = 71;
/** A decimal string. */
export const BIGINT = 72;
/** Stands for a missing element of an ARRAY. */
export const HOLE = 73;
/** The number of an object that began earlier. */
export const SEEN = 74;
/** An index into the foreign leaves. It takes no object number, unlike FOREIGN. */
export const FOREIGN_STRING = 75;

/** Fields. */
export const OBJECT = 76;
/** A length, and the elements. */
export const ARRAY = 77;
// The tags from KEYED_ARRAY to DEEP_OBJECT are written and read without recursion.
/** A length, and fields: an array that has holes or named properties, or lies deep. */
export const KEYED_ARRAY = 78;
/** A count, and that many values: keys alternate with what they map to. */
export const MAP = 79;
/** A count, and that many values. */
export const SET = 80;
/**
 * The base class as a byte, the registered class's key or undefined, message and name if the base is
 * DOMException, and fields that have a byte between key and value: HIDDEN, ENUMERABLE or INHERITED.
 */
export const ERROR = 81;
/** Fields. */
export const DEEP_OBJECT = 82;
/** A number. */
export const DATE = 83;
/** Source and flags. */
export const REGEXP = 84;
/** A primitive. */
export const BOXED = 85;
/** A count of bytes, a count of padding, the padding, and the bytes. */
export const BUFFER = 86;
/** The constructor's name as a key, the buffer, the offset and the length. */
export const VIEW = 87;
/** An index into the foreign leaves. */
export const FOREIGN = 88;
/** The exporter's token. */
export const EXPORTED = 89;
/** Text in place of an uncopyable part of an error. */
export const DESCRIBED = 90;
/** The name of a class with its own `encode`, and what that gave. */
export const ENCODED_INSTANCE = 91;
/** The name of a bare class, and fields. It too is written and read without recursion. */
export const INSTANCE = 92;

/** A tag from this one up is the integer `tag - SMALL_INT`. */
export const SMALL_INT = 128;

export const END_OF_FIELDS = 0;
export const NEW_KEY = 1;
export const FIRST_KEY = 2;

/** How an error holds a property. */
export const HIDDEN = 0;
export const ENUMERABLE = 1;
export const INHERITED = 2;
