import { clusterConfig, duration } from 'onkube';
import { z } from 'zod';

/** The options of a step that are handed on unread. The step's own schema checks them. */
const stepInput = z.record(z.string(), z.json());

export const settingsSchema = clusterConfig.restartSettings
  .safeExtend({
    approval: z.enum(['required', 'none']).default('required'),
    services: clusterConfig.serviceNames.optional(),
    endpointsTimeout: duration.prefault('5m'),
    handOver: z.boolean().default(false),
    drain: stepInput.prefault({}),
  })
  .refine(({ handOver, strategy }) => !handOver || strategy === 'kubeadm', {
    path: ['handOver'],
    error: 'needs the kubeadm strategy: elsewhere a lost Lease may end the whole server',
  });
export type Settings = z.output<typeof settingsSchema>;

/** The built-in steps that the plan calls, each with its `with`. */
export function stepsOf({
  strategy,
  image,
  command,
  reboots,
  restartTimeout,
  flannel,
}: Settings): Record<string, unknown> {
  return {
    'activate-config': {},
    'check-leaders': {},
    'drain-node': {},
    'restart-node': { strategy, image, command, reboots, flannel, restartTimeout: `${restartTimeout}ms` },
    'taint-node': {},
    'uncordon-node': {},
    'wait-endpoints': {},
    'untaint-node': {},
  };
}
