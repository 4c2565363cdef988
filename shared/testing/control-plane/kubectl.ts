import { execFile } from 'node:child_process';
import { findProgram } from './binaries.ts';

/** Runs kubectl and returns its standard output. A failure is an error that holds its standard error. */
export type Kubectl = (args: string[], options?: { input?: string }) => Promise<string>;

export function createKubectl(kubeconfig: string, cacheFolder: string): Kubectl {
  const program = findProgram('kubectl');
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: cacheFolder, PATH: process.env.PATH, GOGC: '400' };
  return (args, { input = '' } = {}) =>
    new Promise((resolve, reject) => {
      const child = execFile(program, args, { env, maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
        if (error) reject(new Error(`kubectl ${args.join(' ')} failed: ${(stderr || stdout).trim() || error.message}`));
        else resolve(stdout);
      });
      // kubectl may exit without reading its input.
      child.stdin?.on('error', () => undefined).end(input);
    });
}
