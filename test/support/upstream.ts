import { existsSync } from 'node:fs';
import { resolve } from 'node:path';

/** The path of another project's file under ONKUBE_UPSTREAM_DATA. Undefined without that variable, for `it.skipIf`. */
export function upstreamFile(path: string): string | undefined {
  const folder = process.env.ONKUBE_UPSTREAM_DATA;
  if (!folder) return undefined;
  const file = resolve(folder, path);
  if (!existsSync(file)) throw new Error(`ONKUBE_UPSTREAM_DATA is set, but ${file} does not exist`);
  return file;
}
