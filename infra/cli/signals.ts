import type { Log } from '../../shared/telemetry/log.ts';

/** Resolves at the first SIGTERM or SIGINT, when the caller should drain. A second one aborts the runs that are left. */
export function untilSignalled(abortRuns: () => void, log: Log): Promise<void> {
  let asked = false;
  return new Promise((resolve) => {
    const onSignal = (): void => {
      log.info(asked ? 'aborting the runs under way' : 'stopping once the runs under way have ended');
      if (asked) abortRuns();
      asked = true;
      resolve();
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  });
}
