import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** One folder holds every temporary folder of a run, so that none is left behind. Returns what removes it. */
export default function setup(): () => void {
  const tempRoot = mkdtempSync(join(tmpdir(), 'onkube-tests-'));
  process.env.ONKUBE_TEST_TEMP = tempRoot;
  return () => {
    rmSync(tempRoot, { recursive: true, force: true });
  };
}
