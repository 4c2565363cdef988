// `--include`: files that handlers read at run time, copied to the place that they have beside the service file.
import { existsSync, realpathSync, statSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { UsageError } from '../../shared/support/errors.ts';
import { isWithin } from './files.ts';
import type { Sources } from './sources.ts';

const NEVER_COPIED = /^(node_modules|\.git|\.onkube|\.npmrc|\.env(\..*)?)$/;

/** Whether the path leads to a file that some function declares as a secret. */
export function isSecretFile(path: string, { secretFiles }: Sources): boolean {
  const real = (one: string): string => (existsSync(one) ? realpathSync(one) : one);
  return secretFiles.length > 0 && secretFiles.map(real).includes(real(path));
}

function isLeftOut(path: string, sources: Sources): boolean {
  const parts = relative(dirname(sources.file), path).split(sep);
  return parts.some((part) => NEVER_COPIED.test(part)) || isSecretFile(path, sources);
}

export function checkIncludes(paths: string[], sources: Sources): void {
  const folder = dirname(sources.file);
  for (const written of paths) {
    const path = resolve(folder, written);
    const refuse = (why: string): UsageError => new UsageError(`--include ${written}: ${why}`);
    if (!existsSync(path)) throw refuse(`there is no such file or folder in ${folder}`);
    if (path === folder || !isWithin(folder, path)) throw refuse(`name a file or a folder inside ${folder}`);
    if (isLeftOut(path, sources)) throw refuse('secrets, .env files and node_modules never go into a build');
  }
}

export async function copyIncludes(paths: string[], sources: Sources, out: string): Promise<void> {
  const folder = dirname(sources.file);
  for (const written of paths) {
    const filter = (from: string, to: string): boolean => {
      if (!statSync(to, { throwIfNoEntry: false })?.isFile()) return !isLeftOut(from, sources);
      throw new UsageError(`--include ${written}: the build has ${relative(out, to)} already`);
    };
    const path = resolve(folder, written);
    await cp(path, join(out, relative(folder, path)), { recursive: true, dereference: true, filter });
  }
}
