export { childEnv, onkube, ONKUBE_ARGS, runProgram } from './cli.ts';
export { useControlPlane } from './control-plane.ts';
export { PROJECT_ROOT, tempFolder } from './folders.ts';
export { upstreamFile } from './upstream.ts';
export { spawnService } from './service-process.ts';
