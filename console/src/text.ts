// Numbers and names, as they are shown.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const compact = (count: number): string => COMPACT.format(count);
export const whole = (count: number): string => WHOLE.format(count);
export const counted = (count: number, noun: string): string => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function clipped(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** In UTC, or as the number if no date is that far away. */
export function timeText(milliseconds: number): string {
  const time = new Date(milliseconds);
  return isNaN(time.getTime()) ? String(milliseconds) : time.toISOString();
}
