import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { tempFolder } from './folders.ts';

/** A root file system with only this Node and its libraries, as a base for `onkube build`. Needs Linux. */
export function nodeRootFolder(): string {
  const root = tempFolder();
  const copy = (from: string, to: string) => {
    mkdirSync(join(root, dirname(to)), { recursive: true });
    copyFileSync(from, join(root, to));
  };
  copy(process.execPath, '/usr/local/bin/node');
  const env = { PATH: process.env.PATH };
  for (const library of execFileSync('ldd', [process.execPath], { encoding: 'utf8', env }).match(/\/\S+/g) ?? []) {
    // A Node that brings its own libraries looks for them in ../lib.
    copy(library, /^\/(usr\/)?lib/.test(library) ? library : `/usr/local/lib/${basename(library)}`);
  }
  return root;
}
