import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';

declare module 'vitest' {
  interface ProvidedContext {
    tempRoot: string;
  }
}

/** One folder holds every temporary folder of a run, so that none is left behind. */
export default function setup(project: TestProject): () => void {
  const tempRoot = mkdtempSync(join(tmpdir(), 'onkube-tests-'));
  project.provide('tempRoot', tempRoot);
  return () => {
    rmSync(tempRoot, { recursive: true, force: true });
  };
}
