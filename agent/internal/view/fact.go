package view

import "context"

// factContext is a context that lasts for as long as some fact about the view does.
type factContext struct {
	ctx  context.Context
	end  context.CancelFunc
	fact bool
}

// update starts a new context if the fact has changed. The caller ends the old
// one, once the View that shows the change is published.
func (s *factContext) update(fact bool) (ctx context.Context, endOld func()) {
	endOld = func() {}
	if s.ctx == nil || s.fact != fact {
		if s.end != nil {
			endOld = s.end
		}
		s.ctx, s.end = context.WithCancel(context.Background())
		s.fact = fact
	}
	return s.ctx, endOld
}

// renewIf is update, for a context that ends at each change and follows no one fact.
func (s *factContext) renewIf(changed bool) (ctx context.Context, endOld func()) {
	return s.update(s.fact != changed)
}
