export type KubeErrorReason =
  /** No answer: no kubeconfig, a refused or broken connection, a TLS fault or a timeout. */
  | 'Unreachable'
  | 'Unauthorized'
  | 'Forbidden'
  /** The API server does not serve this kind. */
  | 'KindMissing'
  | 'NotFound'
  | 'AlreadyExists'
  | 'Conflict'
  /** The resourceVersion or continue token is outside the server's history. */
  | 'Expired'
  /** The request, or an object read through a schema, is malformed. */
  | 'Invalid'
  | 'Immutable'
  | 'TooManyRequests'
  | 'ServerError';

export interface KubeErrorDetails {
  status?: number | undefined;
  retryAfterMs?: number | undefined;
  /** The causes that the API server listed. */
  causes?: { reason?: string; message?: string; field?: string }[] | undefined;
  cause?: unknown;
}

/** Any failure of a call to the API server. The message starts with what was being done to which object. */
export class KubeError extends Error {
  override readonly name = 'KubeError';
  readonly reason: KubeErrorReason;
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;
  readonly causes: NonNullable<KubeErrorDetails['causes']>;

  constructor(reason: KubeErrorReason, message: string, details: KubeErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.reason = reason;
    this.status = details.status;
    this.retryAfterMs = details.retryAfterMs;
    this.causes = details.causes ?? [];
  }
}

/** Whether this is a KubeError, and has one of the reasons if any are given. */
export function isKubeError(error: unknown, ...reasons: KubeErrorReason[]): error is KubeError {
  return error instanceof KubeError && (reasons.length === 0 || reasons.includes(error.reason));
}

/** For `.catch()`: turns errors with these reasons into undefined. */
export function ignoring(...reasons: [KubeErrorReason, ...KubeErrorReason[]]): (error: unknown) => undefined {
  return (error) => {
    if (!isKubeError(error, ...reasons)) throw error;
  };
}
