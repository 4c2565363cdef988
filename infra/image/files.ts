import type { Stats } from 'node:fs';
import { lstat, readdir } from 'node:fs/promises';
import { isAbsolute, join, relative, sep } from 'node:path';

export interface Found {
  /** Relative to the folder that was walked, with forward slashes. */
  path: string;
  stats: Stats;
}

/** All that a folder holds, in a fixed order, each folder before its contents. Links are not followed. */
export async function* walk(root: string, below = ''): AsyncGenerator<Found> {
  for (const name of (await readdir(join(root, below))).sort()) {
    const path = below + name;
    const stats = await lstat(join(root, path));
    yield { path, stats };
    if (stats.isDirectory()) yield* walk(root, `${path}/`);
  }
}

/** Whether a path is the folder itself, or anywhere below it. */
export function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}
