import type { Plan } from 'onkube';

/** Part of the outcome event, so none is ever renamed. */
export type SkipReason =
  'NoTarget' | 'OutOfScope' | 'OptedOut' | 'Gone' | 'Replaced' | 'Recovered' | 'AlreadyDone' | 'AtBound' | 'Unsuitable';

/** `why` and `what` follow the target's name: `it is ready`, `scale from 2 to 3 replicas`. */
export interface Skip {
  type: 'skip';
  reason: SkipReason;
  why: string;
}

export interface Wait {
  type: 'wait';
  delay: string | number;
  why: string;
}

export type Effect =
  | { type: 'delete'; what: string }
  | { type: 'edit'; what: string; spec: Record<string, unknown> }
  | { type: 'operation'; what: string; plan: Plan };

export type Decision = Skip | Wait | Effect;

export const skip = (reason: SkipReason, why: string): Skip => ({ type: 'skip', reason, why });
export const wait = (delay: string | number, why: string): Wait => ({ type: 'wait', delay, why });
