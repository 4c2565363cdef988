// Adds up what .ci/run recorded. A step that runs tests counts as its tests, and any other step as one.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const folder = process.argv[2];

function countsOf(name, succeeded) {
  const report = join(folder, `${name}.json`);
  if (!existsSync(report)) return { passed: succeeded ? 1 : 0, failed: succeeded ? 0 : 1, skipped: 0 };
  const { numPassedTests, numFailedTests, numPendingTests } = JSON.parse(readFileSync(report, 'utf8'));
  // A file that does not load, or a hook that throws, fails the step without failing a test.
  return { passed: numPassedTests, failed: Math.max(numFailedTests, succeeded ? 0 : 1), skipped: numPendingTests };
}

const total = { passed: 0, failed: 0 };
console.log('');
for (const line of readFileSync(join(folder, 'steps'), 'utf8').trim().split('\n')) {
  const [name, status] = line.split(' ');
  const counts = countsOf(name, status === '0');
  for (const key of Object.keys(total)) total[key] += counts[key];
  console.log(
    `${counts.failed === 0 ? 'ok    ' : 'FAILED'} ${name}${counts.skipped ? ` (${counts.skipped} skipped)` : ''}`,
  );
}
console.log(`${total.passed} passed, ${total.failed} failed`);
process.exitCode = total.failed === 0 ? 0 : 1;
