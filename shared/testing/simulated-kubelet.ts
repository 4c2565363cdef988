import type { Kube } from '../kube/kube.ts';
import type { Host } from './simulated-host.ts';
import { endedStatus, hasEnded, isReady, isRunning, runningStatus, runsToCompletion } from './simulated-pods.ts';
import type { Pod, PodEnding } from './simulated-pods.ts';

/** What containers do. Each hook is asked again after any pod changes, and twice a second. */
export interface PodScript {
  /** Whether a running pod passes its readiness probe. By default it does. */
  ready?: (pod: Pod) => boolean | Promise<boolean>;
  /** Ends a running pod that does not restart, such as a Job's. Until it gives an ending, the pod runs on. */
  finish?: (pod: Pod) => PodEnding | undefined | Promise<PodEnding | undefined>;
  /** Whether a pod that is being deleted has shut down. By default it has. */
  stopped?: (pod: Pod) => boolean | Promise<boolean>;
}

/** The exit status of a process that SIGTERM ended. */
const TERMINATED = { exitCode: 143 };

/** Takes pods one step further, as the kubelet of their node would. */
export class SimulatedKubelet {
  readonly scripts = new Set<PodScript>();
  readonly #kube: Kube;
  /** By UID. `finish` may have effects, so it is not asked again when the write of its answer fails. */
  readonly #endings = new Map<string, PodEnding>();
  #addresses = 0;

  constructor(kube: Kube) {
    this.#kube = kube;
  }

  async advance(pod: Pod, host: Host): Promise<void> {
    if (host.state !== 'dead' && pod.metadata.deletionTimestamp) return this.#terminate(pod);
    if (hasEnded(pod)) return;
    if (host.state !== 'ready') return isReady(pod) ? this.#run(pod, host, false) : undefined;
    const ending = isRunning(pod) && runsToCompletion(pod) ? await this.#endingOf(pod) : undefined;
    if (ending) return this.#write(pod, endedStatus(pod, ending));
    const ready = await this.#allAgree('ready', pod);
    if (!isRunning(pod) || ready !== isReady(pod)) await this.#run(pod, host, ready);
  }

  async #terminate(pod: Pod): Promise<void> {
    if (hasEnded(pod)) {
      // With no grace period left, only a finalizer holds the pod.
      if (pod.metadata.deletionGracePeriodSeconds) await this.#kube.delete(pod, { gracePeriodSeconds: 0 });
    } else if (await this.#allAgree('stopped', pod)) {
      await this.#write(pod, endedStatus(pod, runsToCompletion(pod) ? TERMINATED : 'Succeeded'));
    }
  }

  #run(pod: Pod, host: Host, ready: boolean): Promise<void> {
    const index = this.#addresses++;
    const podIP = `10.244.${Math.floor(index / 250) % 250}.${(index % 250) + 1}`;
    return this.#write(pod, runningStatus(pod, ready, { hostIP: host.address, podIP }));
  }

  async #write(pod: Pod, status: object): Promise<void> {
    await this.#kube.patch(pod, { status }, { subresource: 'status', ifUnchanged: true });
  }

  async #allAgree(question: 'ready' | 'stopped', pod: Pod): Promise<boolean> {
    for (const script of this.scripts) if ((await script[question]?.(pod)) === false) return false;
    return true;
  }

  async #endingOf(pod: Pod): Promise<PodEnding | undefined> {
    let ending = this.#endings.get(pod.metadata.uid);
    for (const script of this.scripts) ending ??= await script.finish?.(pod);
    if (ending) this.#endings.set(pod.metadata.uid, ending);
    return ending;
  }
}
