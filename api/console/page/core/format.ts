// Formats numbers and times for display, and parses the times that a user types.

type Units = [name: string, size: number][];

const DURATION_UNITS: Units = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];
const SIZE_UNITS: Units = [
  ["MiB", 2 ** 20],
  ["KiB", 2 ** 10],
];

let countFormat: Intl.NumberFormat | undefined;

/**
 * Formats `value` with the separators of the user's locale. The first `Intl.NumberFormat` of a page
 * loads locale data for tens of milliseconds, so it is created only when a value has a separator.
 */
export function formatCount(value: number): string {
  const rounded = value >= 10 ? Math.round(value) : value;
  if (Number.isInteger(rounded) && Math.abs(rounded) < 1000) return String(rounded);
  countFormat ??= new Intl.NumberFormat(undefined, {
    maximumFractionDigits: 1,
    numberingSystem: "latn",
  });
  return countFormat.format(rounded);
}

export const formatQuantity = (count: number, noun: string) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatWithUnit(value: number, units: Units, smallestUnit: string): string {
  const [unit, size] = units.find(([, size]) => value >= size) ?? [smallestUnit, 1];
  return `${formatCount(value / size)} ${unit}`;
}

export const formatDuration = (ms: number) =>
  formatWithUnit(ms, DURATION_UNITS, ms > 0 ? "ms" : "s");
export const formatSize = (bytes: number) => formatWithUnit(bytes, SIZE_UNITS, "B");

/** Returns the local date and time of `date`, as in `["2030-01-31", "14:30:00"]`. */
function splitLocalTime(date: Date): string[] {
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().split(/[T.]/, 2);
}

/**
 * Formats `time` as {@link parsePointInTime} reads it, and omits today's date. `Intl.DateTimeFormat`
 * is not used, because loading its locale data delays the first view.
 */
export function formatTime(time: string | number): string {
  const [day, timeOfDay] = splitLocalTime(new Date(time));
  return day === splitLocalTime(new Date())[0] ? `${timeOfDay}` : `${day} ${timeOfDay}`;
}

/**
 * Parses an event sequence or a local time into a value for `at`. A time of day is its most recent
 * occurrence. Throws a `RangeError` if `text` is invalid or later than `now`.
 */
export function parsePointInTime(text: string, now: Date): string {
  if (/^\d{1,18}$/.test(text)) return text;
  const pattern =
    /^(?:(\d{4}-\d\d-\d\d)[ T]?)?(?:(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/;
  const [, day, hour = "0", minutes = ":00", zone = ""] = pattern.exec(text) ?? [];
  const [today] = splitLocalTime(now);
  const date = new Date(`${day ?? today}T${hour.padStart(2, "0")}${minutes}${zone}`);
  if (!pattern.test(text) || Number.isNaN(date.getTime())) {
    throw new RangeError("Give an event number, or a time such as 14:30 or 2030-01-31 14:30.");
  }
  // `Date` moves a day past the end of its month into the next month.
  if (day && !new Date(day).toISOString().startsWith(day)) {
    throw new RangeError(`${day} is not a date.`);
  }
  if (!day && date > now) date.setDate(date.getDate() - 1);
  if (date > now) throw new RangeError(`${text} is in the future.`);
  return date.toISOString();
}
