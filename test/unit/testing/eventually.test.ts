import { eventually } from 'onkube/testing';
import { expect, it } from 'vitest';

it('repeats a check that throws or returns false, and returns its first good value', async () => {
  let calls = 0;
  const value = await eventually(() => {
    calls += 1;
    if (calls === 1) throw new Error('not yet');
    return calls > 2 && 'there';
  });
  expect([value, calls]).toEqual(['there', 3]);
});

it('says what it waited for, and the last error', async () => {
  const waiting = eventually(() => Promise.reject(new Error('still Pending')), { timeoutMs: 50, what: 'the pod' });
  await expect(waiting).rejects.toThrow('Gave up after 0.05 s waiting for the pod: still Pending');
});

it('fails a check that stays false', async () => {
  await expect(eventually(() => false, { timeoutMs: 0 })).rejects.toThrow('the check returned false');
});

it('stops when its signal aborts', async () => {
  const controller = new AbortController();
  const waiting = eventually(() => false, { signal: controller.signal });
  controller.abort(new Error('enough'));
  await expect(waiting).rejects.toThrow('enough');
});
