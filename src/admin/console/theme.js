// Not a module, so that it runs before the first paint and a dark page never flashes white.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const stored = () => {
    try {
      return localStorage.getItem("varve.theme");
    } catch {
      return null; // The browser blocks storage.
    }
  };
  const follow = () => (root.dataset.theme = stored() ?? (system.matches ? "dark" : "light"));
  follow();
  system.addEventListener("change", follow);

  document.addEventListener("toggle-theme", () => {
    const theme = root.dataset.theme === "dark" ? "light" : "dark";
    root.dataset.theme = theme;
    try {
      // Going back to the system's choice also goes back to following it.
      if ((theme === "dark") === system.matches) localStorage.removeItem("varve.theme");
      else localStorage.setItem("varve.theme", theme);
    } catch {
      // The choice then lasts until a reload.
    }
  });
}
