import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../support/folders.ts';

export const RELEASED = join(PROJECT_ROOT, 'test/fixtures/released');

/** Every recorded release. */
export const releases = (existsSync(RELEASED) ? readdirSync(RELEASED, { withFileTypes: true }) : [])
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => ({ version: name, folder: join(RELEASED, name) }));

export const readJson = (file: string): unknown => JSON.parse(readFileSync(file, 'utf8'));

/** Writes a list with one item a line, which keeps it both short and fit for a diff. */
export function writeList(file: string, items: unknown[]): void {
  writeFileSync(file, `[\n${items.map((item) => JSON.stringify(item)).join(',\n')}\n]\n`);
}
