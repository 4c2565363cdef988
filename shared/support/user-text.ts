import { readFile } from 'node:fs/promises';
import { messageOf, UsageError } from './errors.ts';

function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le';
  return (first === 0xfe && second === 0xff) || first === 0 ? 'utf-16be' : 'utf-8';
}

/** Text as editors save it: UTF-8 or UTF-16, with or without a byte-order mark, with any line ends. */
export function decodeUserText(bytes: Uint8Array, name: string): string {
  const encoding = encodingOf(bytes);
  const decode = (fatal: boolean): string => new TextDecoder(encoding, { fatal }).decode(bytes).replace(/\r\n?/g, '\n');
  try {
    return decode(true);
  } catch {
    // A guess at the code page could change a value without a word.
    const line = decode(false).split('\uFFFD')[0]?.split('\n').length ?? 1;
    throw new UsageError(`${name}:${line}: this line is not valid ${encoding.toUpperCase()}; save the file as UTF-8`);
  }
}

const READ_FAILURES: Record<string, string> = {
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
  EISDIR: 'this is a folder, not a file',
  EACCES: 'no permission to read this file',
};

/** Reads a file that a person wrote. Throws a UsageError if it cannot. */
export async function readUserText(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    const known = READ_FAILURES[(error as NodeJS.ErrnoException).code ?? ''];
    throw new UsageError(`${file}: ${known ?? messageOf(error)}`, { cause: error });
  });
  return decodeUserText(bytes, file);
}
