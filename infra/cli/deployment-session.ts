import { connectCluster } from '../../shared/kube/connect.ts';
import type { Write } from '../../shared/kube/kube.ts';
import { printable } from '../../shared/support/text.ts';
import { FIELD_MANAGER, type Session } from '../deploy/session.ts';
import type { CommonOptions } from './options.ts';
import { print, warn } from './output.ts';

/** Connects, and says to which cluster. Resolves to how many writes the work made, or would have in a dry run. */
export async function inSession(
  { context, dryRun }: CommonOptions & { dryRun?: true },
  heading: string,
  work: (session: Session) => Promise<unknown>,
): Promise<number> {
  const cluster = connectCluster({ context });
  let writes = 0;
  const onWrite = ({ diff }: Write): void => {
    writes++;
    if (dryRun) print(diff);
  };
  const say = (line: string): void => print(printable(line));
  try {
    say(`${heading} on ${(await cluster.describe()).server}${dryRun ? ', as a dry run' : ''}`);
    await work({ kube: cluster.kube({ fieldManager: FIELD_MANAGER, dryRun, onWrite }), say, warn });
    return writes;
  } finally {
    cluster.close();
  }
}
