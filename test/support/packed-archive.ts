import { cpSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { runProgram } from './cli.ts';
import { PROJECT_ROOT, tempFolder } from './folders.ts';

/** Without what `npm test` tells its scripts about this checkout. */
export const OUTSIDE_ENV = { NODE_COMPILE_CACHE: undefined, npm_config_local_prefix: undefined };

/** Runs a program as if there were no checkout, and gives its standard output. */
export async function succeed(cwd: string, program: string, ...args: string[]) {
  const { status, stdout, stderr } = await runProgram(program, args, { cwd, env: OUTSIDE_ENV });
  expect(status, `${program} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

/** The project's files as they are now, committed or not. */
export function copyOfProject() {
  const copy = tempFolder();
  const names = ['bin', 'shared', 'functions', 'infra', 'LICENSE', '.npmrc', '.gitignore'];
  for (const name of [...names, ...readdirSync(PROJECT_ROOT).filter((file) => file.endsWith('.json'))]) {
    cpSync(join(PROJECT_ROOT, name), join(copy, name), { recursive: true });
  }
  return copy;
}

export async function packedArchive() {
  const copy = copyOfProject();
  symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(copy, 'node_modules'));
  await succeed(copy, 'npm', 'pack');
  return join(copy, `onkube-${manifest.version}.tgz`);
}
