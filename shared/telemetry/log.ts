export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

export type LogFields = Record<string, unknown>;

export interface LogMethod {
  (message: string, fields?: LogFields): void;
  /** The order that pino and faas-js-runtime use. */
  (fields: object, message?: string): void;
}

export type Log = Record<LogLevel, LogMethod>;

export interface LogLine {
  level: LogLevel;
  message: string;
  fields?: LogFields;
}

const asFields = (value: unknown): LogFields =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Error)
    ? { ...value }
    : { [value instanceof Error ? 'error' : 'value']: value };

function toLine(level: LogLevel, first: unknown, second: unknown): LogLine {
  const [message, fields] = typeof first === 'string' ? [first, second] : [second, first];
  const line = { level, message: typeof message === 'string' ? message : '' };
  return fields === undefined ? line : { ...line, fields: asFields(fields) };
}

/** A Log that hands each line to `write`. */
export function logTo(write: (line: LogLine) => void): Log {
  const method = (level: LogLevel) => (first: unknown, second?: unknown) => {
    write(toLine(level, first, second));
  };
  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}

export const silentLog: Log = logTo(() => undefined);
