import { writeKubeconfig, type Credentials, type SYSTEM_USERS } from './credentials.ts';
import { isHealthy } from './health.ts';
import { freePort, retryingPortClashes } from './ports.ts';
import type { Sandbox } from './sandbox.ts';

interface Surroundings {
  sandbox: Sandbox;
  credentials: Credentials;
  server: string;
}

async function startClient(
  { sandbox, credentials, server }: Surroundings,
  name: (typeof SYSTEM_USERS)[number],
  extraArgs: string[],
): Promise<void> {
  const { certificate, certificateKey, tokens } = credentials;
  const kubeconfig = writeKubeconfig(sandbox.path(`${name}.kubeconfig`), { server, certificate, token: tokens[name] });
  await retryingPortClashes(async () => {
    const port = await freePort();
    const args = [
      `--kubeconfig=${kubeconfig}`,
      // With no lease to lose, it also outlives a restart of the API server.
      '--leader-elect=false',
      '--kube-api-qps=500',
      '--kube-api-burst=1000',
      '--bind-address=127.0.0.1',
      `--secure-port=${port}`,
      `--tls-cert-file=${certificate}`,
      `--tls-private-key-file=${certificateKey}`,
      ...extraArgs,
    ];
    await sandbox.start(`kube-${name}`, args, () => isHealthy(`https://127.0.0.1:${port}/healthz`, certificate));
  });
}

export function startControllerManager(
  surroundings: Surroundings,
  controllers: true | string[],
  extraArgs: string[] = [],
): Promise<void> {
  const { sandbox, credentials } = surroundings;
  return startClient(surroundings, 'controller-manager', [
    `--controllers=${controllers === true ? '*' : controllers.join(',')}`,
    `--service-account-private-key-file=${credentials.serviceAccountKey}`,
    `--root-ca-file=${credentials.certificate}`,
    // It creates this folder, by default under /usr.
    `--flex-volume-plugin-dir=${sandbox.path('volume-plugins')}`,
    ...extraArgs,
  ]);
}

export function startScheduler(surroundings: Surroundings): Promise<void> {
  return startClient(surroundings, 'scheduler', []);
}
