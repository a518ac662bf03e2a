package gateway

// reloadable is a part that can read its files again. If that fails, it goes on as it was.
type reloadable struct {
	what   string
	reload func() error
}

func (g *gateway) onReload(what string, reload func() error) {
	g.reloadables = append(g.reloadables, reloadable{what, reload})
}

// reload tries every part, so that a slip in the rules does not hold up a certificate.
func (g *gateway) reload() {
	if len(g.reloadables) == 0 {
		g.logger.Info("there is nothing to reload: this gateway has no keys, rules or certificates")
	}
	failed := false
	for _, part := range g.reloadables {
		if err := part.reload(); err != nil {
			failed = true
			g.logger.Error("cannot reload, so the old settings stay", "what", part.what, "error", err)
		}
	}
	g.reloadFailed.Store(failed)
	if !failed && len(g.reloadables) > 0 {
		g.logger.Info("reloaded every file")
	}
}
