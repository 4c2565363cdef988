import { readlink } from 'node:fs/promises';
import { join } from 'node:path';
import { walk } from './files.ts';
import type { TarEntry } from './tar.ts';

export interface Layer {
  /** A tar file, which may be compressed. */
  file: string;
  /** The digest of its uncompressed content. */
  diffId: string;
}

/** A folder's contents as a layer's entries. Devices, pipes and sockets are left out: the runtime makes its own. */
export async function entriesOf(folder: string): Promise<TarEntry[]> {
  const entries: TarEntry[] = [];
  for await (const { path: name, stats } of walk(folder)) {
    const from = join(folder, name);
    const mode = stats.mode & 0o7777;
    if (stats.isDirectory()) entries.push({ name, mode, type: 'directory' });
    else if (stats.isSymbolicLink()) entries.push({ name, mode, type: 'symlink', linkname: await readlink(from) });
    else if (stats.isFile()) entries.push({ name, mode, from, size: stats.size });
  }
  return entries;
}
