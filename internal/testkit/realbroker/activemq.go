package realbroker

import (
	"cmp"
	"fmt"
	"html"
	"os/exec"
	"strings"
)

const activeMQConfig = `<beans xmlns="http://www.springframework.org/schema/beans"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
    http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
<broker xmlns="http://activemq.apache.org/schema/core" brokerName="stompgate" useJmx="false" dataDirectory="%s">
%s
</broker>
</beans>
`

const activeMQLogging = `log4j.rootLogger=INFO, console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %m%n
`

// OpenWireURL is where JMS clients reach an ActiveMQ that was started with Options.OpenWire.
func (b *Broker) OpenWireURL() string { return "tcp://" + b.ports.Address(nativePort) }

func (b *Broker) configureActiveMQ() error {
	connectors := fmt.Sprintf(`<transportConnector name="stomp" uri="stomp://%s"/>`, b.Address())
	if b.options.OpenWire {
		connectors += fmt.Sprintf(`<transportConnector name="openwire" uri="%s"/>`, b.OpenWireURL())
	}
	children := nest(b.options.ActiveMQPolicies, "destinationPolicy", "policyMap", "policyEntries") +
		nest(securityPlugins(b.options.Users)+b.options.ActiveMQPlugins, "plugins") +
		b.options.ActiveMQXML +
		nest(connectors, "transportConnectors")
	return b.writeFiles(map[string]string{
		"activemq.xml":     fmt.Sprintf(activeMQConfig, html.EscapeString(b.path("data")), children),
		"log4j.properties": activeMQLogging,
	})
}

// securityPlugins gives each user a group of its own, since ActiveMQ grants only to groups.
func securityPlugins(users []User) string {
	if len(users) == 0 {
		return ""
	}
	var logins, grants strings.Builder
	for i, user := range append([]User{Unrestricted(AdminName, AdminPassword)}, users...) {
		group := fmt.Sprintf("group%d", i)
		fmt.Fprintf(&logins, `<authenticationUser username="%s" password="%s" groups="%s,everyone"/>`+"\n",
			html.EscapeString(user.Name), html.EscapeString(user.Password), group)
		grant(&grants, group, "admin", user.Configure)
		grant(&grants, group, "write", user.Write)
		grant(&grants, group, "read", user.Read)
	}
	// The broker announces each connection on an advisory topic, in that connection's name.
	grants.WriteString(`<authorizationEntry topic="ActiveMQ.Advisory.>" admin="everyone" write="everyone" read="everyone"/>`)
	return nest(logins.String(), "simpleAuthenticationPlugin", "users") +
		nest(grants.String(), "authorizationPlugin", "map", "authorizationMap", "authorizationEntries")
}

func grant(grants *strings.Builder, group, right, patterns string) {
	if patterns == "" {
		return
	}
	for pattern := range strings.SplitSeq(spell(patterns, ">"), ",") {
		for _, kind := range []string{"queue", "topic"} {
			fmt.Fprintf(grants, `<authorizationEntry %s="%s" %s="%s"/>`+"\n", kind, html.EscapeString(pattern), right, group)
		}
	}
}

// nest wraps content in elements, outermost first. No content gives no elements.
func nest(content string, elements ...string) string {
	if content == "" || len(elements) == 0 {
		return content
	}
	return fmt.Sprintf("<%[1]s>\n%[2]s\n</%[1]s>\n", elements[0], nest(content, elements[1:]...))
}

func (b *Broker) activeMQCommand() *exec.Cmd {
	args := []string{
		fmt.Sprintf("-Xmx%dm", cmp.Or(b.options.HeapMiB, 1024)),
		"-XX:-UsePerfData", // a killed JVM would leave this file behind
		"-Djava.net.preferIPv4Stack=true",
		"-Dactivemq.home=" + activeMQHome,
		"-Dactivemq.base=" + b.dir,
		"-Dactivemq.conf=" + b.dir,
		"-Dactivemq.data=" + b.path("data"),
		"-Dlog4j.configuration=file:" + b.path("log4j.properties"),
	}
	if !b.options.FullSpeed {
		args = append(args, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	// The schema insists on an order of elements that the broker itself does not need.
	return exec.Command("java", append(args, "-jar", activeMQJar, "start", "xbean:file:"+b.path("activemq.xml")+"?validate=false")...)
}
