export type { Operations } from './client.ts';
