// Formatting numbers.

import assert from "node:assert/strict";
import { test } from "node:test";
import { formatCount } from "../page/core/format.ts";

test("a count is rounded, and has the separators of the locale", () => {
  const localeFormat = new Intl.NumberFormat(undefined, { numberingSystem: "latn" });
  const values = [0, 2.54, 12.5, 999, 999.5, 1_234_567];
  const expectedValues = [0, 2.5, 13, 999, 1000, 1_234_567];

  assert.deepEqual(values.map(formatCount), expectedValues.map(localeFormat.format));
});
