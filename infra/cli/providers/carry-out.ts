// Runs the function's own code from the command line, and waits where the function would ask to be called later.
import { hostname } from 'node:os';
import { Busy } from '../../../functions/provider-install/cluster/lock.ts';
import type { Outcome } from '../../../functions/provider-install/cluster/status.ts';
import { Halt } from '../../../functions/provider-install/halt.ts';
import { reconcile } from '../../../functions/provider-install/reconcile.ts';
import { FIELD_MANAGER, type Session } from '../../../functions/provider-install/session.ts';
import { connectCluster } from '../../../shared/kube/connect.ts';
import { RefusedError } from '../../../shared/support/errors.ts';
import { printable } from '../../../shared/support/text.ts';
import { pause } from '../../../shared/support/waiting.ts';
import { serviceNamespace, type NamespaceOptions } from '../operations/namespace.ts';
import { print } from '../output.ts';

const POLL_MS = 500;
/** These pass by themselves, so they are waited out even without `--wait`. */
const PASSING = ['OldPodsRunning', 'Terminating', 'CertManagerNotReady'];

export interface Patience {
  wait?: boolean | undefined;
  timeout: number;
}

const workerName = (pid: number): string => `the command on ${hostname()} (process ${pid})`;

/** Lets a command that was interrupted be repeated at once on the same machine. */
function hasEnded(worker: string): boolean {
  const pid = Number(/(\d+)\)$/.exec(worker)?.[1]);
  if (worker !== workerName(pid)) return false;
  try {
    // Signal 0 only asks whether the process exists.
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

export async function inSession(options: NamespaceOptions, work: (session: Session) => Promise<void>): Promise<void> {
  const namespace = await serviceNamespace(options);
  const cluster = connectCluster({ context: options.context });
  const kube = cluster.kube({ fieldManager: FIELD_MANAGER });
  const worker = workerName(process.pid);
  const progress = (text: string): void => print(printable(text));
  try {
    await work({ kube, namespace, fetch, worker, hasEnded, progress, dryRun: false, releases: new Map() });
  } catch (error) {
    throw error instanceof Halt ? new RefusedError(printable(error.message)) : error;
  } finally {
    cluster.close();
  }
}

/** Repeats an attempt while it throws Busy, and says why, once for each reason. */
export async function patiently<T>(
  { progress }: Session,
  { timeout }: Patience,
  attempt: () => Promise<T>,
): Promise<T> {
  const giveUpAt = Date.now() + timeout;
  for (let said = ''; ;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Busy)) throw error;
      if (Date.now() > giveUpAt)
        throw new RefusedError(printable(`timed out: ${error.message}; run this again to carry on`));
      if (error.message !== said) progress(error.message);
      said = error.message;
    }
    await pause(POLL_MS);
  }
}

export function carryOut(session: Session, name: string, patience: Patience): Promise<Outcome> {
  return patiently(session, patience, async () => {
    const outcome = await reconcile(session, name);
    const waits = patience.wait === true || PASSING.includes(outcome.reason);
    if (outcome.phase === 'Waiting' && waits) throw new Busy(outcome.message);
    return outcome;
  });
}

export function failure(name: string, { phase, message }: Outcome): RefusedError {
  const next =
    phase === 'Waiting' ? '. The request is recorded: run this again, or let a running service carry on' : '';
  return new RefusedError(printable(`${name}: ${message}${next}`));
}
