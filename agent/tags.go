package agent

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/httpapi"
	"github.com/muster/muster/agent/internal/view"
	"github.com/muster/muster/api"
)

// tagging holds the local member's tags while nobody is changing them, so that
// changes reach Serf and the detector in one order.
type tagging chan map[string]string

func newTagging(tags map[string]string) tagging {
	t := make(tagging, 1)
	t <- tags
	return t
}

// replaceTags drops any tags that "muster tags" has set. The map must not
// change afterwards.
func (a *agent) replaceTags(ctx context.Context, tags map[string]string) error {
	_, err := a.changeTags(ctx, func(map[string]string) map[string]string { return tags })
	return err
}

func (a *agent) changeTags(ctx context.Context, change func(old map[string]string) map[string]string) (map[string]string, error) {
	d := a.detection
	var tags map[string]string
	select {
	case tags = <-d.tagging:
		defer func() { d.tagging <- tags }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	next := settings{Config: Config{Zone: a.settings.Zone, Tags: change(tags)}}
	if err := next.checkTags(); err != nil || maps.Equal(next.Tags, tags) {
		return tags, err
	}
	if err := a.gossip.SetTags(ctx, next.Tags); err != nil {
		return nil, err
	}
	tags = next.Tags
	d.mailbox.post(func(now time.Time) { d.detector.SetTags(now, next.Tags) })
	return tags, nil
}

func (b backend) Tags() api.Tags { return tagsAnswer(b.view.Load().Self().Tags) }

func (b backend) SetTags(ctx context.Context, req api.TagsChange) (api.Tags, error) {
	tags, err := b.changeTags(ctx, func(old map[string]string) map[string]string {
		tags := tagsAnswer(old).Tags
		for _, key := range req.Delete {
			delete(tags, key)
		}
		maps.Copy(tags, req.Set)
		return tags
	})
	if err != nil {
		return api.Tags{}, httpapi.Malformed(strings.TrimPrefix(err.Error(), "--tag: "))
	}
	b.awaitView(ctx, func(v *view.View) bool { return maps.Equal(v.Self().Tags, tags) })
	return tagsAnswer(tags), nil
}

func tagsAnswer(tags map[string]string) api.Tags {
	answer := api.Tags{Tags: map[string]string{}}
	maps.Copy(answer.Tags, tags)
	return answer
}
