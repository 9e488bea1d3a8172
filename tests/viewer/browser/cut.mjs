// A single file of which only the first half was copied.

export default async function ({ page, url }) {
  await page.goto(url);
  await page.getByRole("alert").filter({ hasText: "This file is incomplete" }).waitFor();
}
