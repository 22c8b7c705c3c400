<configuration xmlns="urn:activemq">
  <core xmlns="urn:activemq:core">
    <name>test</name>
    <journal-type>NIO</journal-type>
    <max-disk-usage>-1</max-disk-usage>
    <!-- What a stock broker does in a minute, or in half of one, happens here at once. -->
    <address-queue-scan-period>250</address-queue-scan-period>
    <message-expiry-scan-period>250</message-expiry-scan-period>

    <acceptors>
      <acceptor name="open">tcp://127.0.0.1:${port.open}?protocols=AMQP,CORE;securityDomain=open</acceptor>
      <acceptor name="password">tcp://127.0.0.1:${port.password}?protocols=AMQP;securityDomain=password</acceptor>
      <acceptor name="tls">tcp://127.0.0.1:${port.tls}?protocols=AMQP;securityDomain=certificate;saslMechanisms=EXTERNAL;sslEnabled=true;needClientAuth=true;keyStorePath=tls/key.p12;keyStorePassword=secret;trustStorePath=tls/trust.p12;trustStorePassword=secret</acceptor>
      <acceptor name="solace">tcp://127.0.0.1:${port.solace}?protocols=AMQP;securityDomain=open;anycastPrefix=queue://;multicastPrefix=topic://</acceptor>
    </acceptors>

    <security-settings>
      <security-setting match="#">
        <permission type="send" roles="admins,workers"/>
        <permission type="consume" roles="admins,workers"/>
        <permission type="browse" roles="admins,workers"/>
        <permission type="createAddress" roles="admins,workers"/>
        <permission type="deleteAddress" roles="admins,workers"/>
        <permission type="createNonDurableQueue" roles="admins,workers"/>
        <permission type="deleteNonDurableQueue" roles="admins,workers"/>
        <permission type="createDurableQueue" roles="admins,workers"/>
        <permission type="deleteDurableQueue" roles="admins,workers"/>
        <permission type="manage" roles="admins"/>
      </security-setting>
    </security-settings>

    <!-- The first word of an address chooses how it behaves. -->
    <address-settings>
      <address-setting match="declared.#">
        <auto-create-addresses>false</auto-create-addresses>
        <auto-create-queues>false</auto-create-queues>
      </address-setting>
      <address-setting match="failing.#">
        <max-size-bytes>100000</max-size-bytes>
        <address-full-policy>FAIL</address-full-policy>
      </address-setting>
      <address-setting match="blocking.#">
        <max-size-bytes>100000</max-size-bytes>
        <address-full-policy>BLOCK</address-full-policy>
      </address-setting>
    </address-settings>
  </core>
</configuration>
