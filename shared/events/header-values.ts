// Header values as the CloudEvents HTTP binding writes them: UTF-8, percent-encoded.
import { isUtf8 } from 'node:buffer';

const NEEDS_ENCODING = /[^!#$&-~]+/g;
const NEEDS_DECODING = /["%\x80-\xff]/;
const QUOTED = /^"((?:[^"\\]|\\.)*)"$/;

export function encodeHeaderValue(value: string): string {
  return value.replace(NEEDS_ENCODING, (run) => encodeURIComponent(run.toWellFormed()));
}

/** Node reads headers as Latin-1. Go's SDK writes raw UTF-8 into them, and JavaScript's raw Latin-1. */
function asSent(header: string): string {
  const bytes = Buffer.from(header, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : header;
}

/** Undefined if the escapes are not UTF-8. A `%` that starts no escape stays, since many senders encode nothing. */
export function decodeHeaderValue(header: string): string | undefined {
  if (!NEEDS_DECODING.test(header)) return header;
  const unquoted = QUOTED.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? header;
  try {
    return asSent(unquoted).replace(/(?:%[\da-f]{2})+/gi, decodeURIComponent);
  } catch {
    return undefined;
  }
}
