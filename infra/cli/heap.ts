import { flushCompileCache } from 'node:module';
import { setFlagsFromString } from 'node:v8';

/** Left alone, V8 answers a large sync by growing the heap to eight times what is live. Call it once the code is loaded. */
export function keepHeapSmall(): void {
  // Code that is cached under other flags would be refused at the next start.
  flushCompileCache();
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=100');
}
