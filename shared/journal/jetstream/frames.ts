// A batch travels as one or more frames, each a message that fits the server's maximum payload.
import { RefusedError } from '../../support/errors.ts';

const FORMAT = 1;
const NEWLINE = 10;
/** Room for the frame's first line and the message's headers. */
const OVERHEAD = 512;
/** Keeps what a consumer has on its way far below the size at which the server cuts it off. */
const LARGEST = 256 * 1024;

export interface Frame {
  replica: string;
  /** Counts the replica's batches. */
  number: number;
  part: number;
  parts: number;
  body: Uint8Array;
}

export function splitBatch(replica: string, number: number, batch: Uint8Array, maxPayload: number): Frame[] {
  const size = Math.max(1, Math.min(maxPayload - OVERHEAD, LARGEST));
  const parts = Math.ceil(batch.length / size);
  return Array.from({ length: parts }, (_, part) => {
    return { replica, number, part, parts, body: batch.subarray(part * size, (part + 1) * size) };
  });
}

export function encodeFrame({ body, ...head }: Frame): Uint8Array {
  return Buffer.concat([Buffer.from(`${JSON.stringify({ format: FORMAT, ...head })}\n`), body]);
}

/** Undefined for a message that no onkube wrote, which every replica passes over alike. */
export function decodeFrame(data: Uint8Array): Frame | undefined {
  const end = data.indexOf(NEWLINE);
  const line = Buffer.from(data.subarray(0, Math.max(end, 0))).toString();
  const format = /^\{"format":(\d+),"replica":/.exec(line)?.[1];
  if (format === undefined) return undefined;
  if (Number(format) !== FORMAT) {
    const formats = `format ${format}, and this onkube reads ${FORMAT}`;
    throw new RefusedError(`The journal has a record in ${formats}. Run the newer onkube that wrote it.`);
  }
  return { ...(JSON.parse(line) as Omit<Frame, 'body'>), body: data.subarray(end + 1) };
}
