import { PRELUDE } from './shell.ts';
import { gatesText, leaderElect, yamlLine, type Change, type NodeProgram } from './strategy.ts';

const SCRIPT = String.raw`${PRELUDE}
note_process 'k3s-(server|agent)'
printf '%s' "$ONKUBE_DROP_IN" >"$work/drop-in"
replace /etc/rancher/k3s/config.yaml.d/90-onkube.yaml "$work/drop-in"
restart_process 'k3s-(server|agent)'
finish
`;

const argument = (name: string, value: string | undefined): string[] =>
  value === undefined ? [] : [`${name}=${value}`];

/** A key that ends in `+` adds to the node's own list. An agent refuses to start with a server's keys. */
function dropIn(change: Change): string {
  const { global = {}, kubelet = {} } = change.config;
  const gates = argument('feature-gates', gatesText(global.featureGates));
  const election = argument('leader-elect', leaderElect(change));
  const server = {
    'service-node-port-range': global.serviceNodePortRange,
    'flannel-backend': global.flannelBackend,
    'kube-apiserver-arg+': gates,
    'kube-controller-manager-arg+': [...gates, ...election],
    'kube-scheduler-arg+': [...gates, ...election],
  };
  const everyNode = {
    'kubelet-arg+': [...gates, ...(kubelet.extraArgs ?? []).map((flag) => flag.slice('--'.length))],
    'kube-proxy-arg+': gates,
  };
  const lines = Object.entries<string | string[] | undefined>({ ...(change.role === 'master' && server), ...everyNode })
    .filter(([, value]) => value?.length)
    .map(([key, value]) => `${key}: ${yamlLine(value)}\n`);
  return `# Written by onkube from the ClusterConfiguration.\n${lines.join('') || '{}\n'}`;
}

export const k3sProgram = (change: Change): NodeProgram => ({
  script: SCRIPT,
  env: { ONKUBE_DROP_IN: dropIn(change) },
});
