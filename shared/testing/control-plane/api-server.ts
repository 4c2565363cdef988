import type { Credentials } from './credentials.ts';
import { isHealthy } from './health.ts';
import { freePort, retryingPortClashes } from './ports.ts';
import type { Sandbox, Server } from './sandbox.ts';

export interface ApiServer {
  url: string;
  isRunning(): boolean;
  stop(): Promise<void>;
  /** Starts it again on the same port. */
  start(): Promise<void>;
}

function argumentsFor(credentials: Credentials, port: number): string[] {
  return [
    `--secure-port=${port}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    // A loopback address is not a valid endpoint.
    '--endpoint-reconciler-type=none',
    `--cert-dir=${credentials.certificateFolder}`,
    `--token-auth-file=${credentials.tokenFile}`,
    '--authorization-mode=RBAC',
    `--service-account-key-file=${credentials.serviceAccountKey}`,
    `--service-account-signing-key-file=${credentials.serviceAccountKey}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--allow-privileged=true',
    '--enable-priority-and-fairness=false',
    '--profiling=false',
  ];
}

export function startApiServer(sandbox: Sandbox, credentials: Credentials, extraArgs: string[]): Promise<ApiServer> {
  return retryingPortClashes(async () => {
    const port = await freePort();
    const url = `https://127.0.0.1:${port}`;
    const args = [...argumentsFor(credentials, port), ...extraArgs];
    const launch = () =>
      sandbox.start('kube-apiserver', args, () => isHealthy(`${url}/readyz`, credentials.certificate));
    let server: Server | undefined = await launch();
    return {
      url,
      isRunning: () => server !== undefined,
      async stop() {
        await server?.stop();
        server = undefined;
      },
      async start() {
        server ??= await launch();
      },
    };
  });
}
